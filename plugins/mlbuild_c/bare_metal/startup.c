/* Starts a program on an emulated Cortex-M, whose standard streams go through semihosting. */
#include <stdint.h>
#include <stdio.h>
#include <unistd.h>

#define CCR (*(volatile uint32_t *)0xE000ED14)
#define CPACR (*(volatile uint32_t *)0xE000ED88)

extern char stack_top[];
int main(void);
void initialise_monitor_handles(void);

void reset(void) {
    int status;
#if defined(__ARM_FP)
    CPACR |= 0xFu << 20;
    __asm__ volatile("dsb\n\tisb");
#endif
#if !defined(__ARM_FEATURE_UNALIGNED)
    CCR |= 1u << 3; /* fault on an unaligned access, as an M0+ does */
#endif
    initialise_monitor_handles();
    status = main();
    fflush(stdout);
    _exit(status);
}

static void fault(void) { _exit(70); }

__attribute__((section(".vectors"), used)) static const struct {
    void *stack;
    void (*handlers[6])(void);
} vectors = {stack_top, {reset, fault, fault, fault, fault, fault}};
