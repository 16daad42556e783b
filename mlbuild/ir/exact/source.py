"""Writes a program as the body of a Python function, which frees and reuses memory as it goes."""

from collections.abc import Collection, Iterator

from mlbuild.ir.exact.terms import Instruction, Program


def statements(program: Program, results: Collection[str]) -> Iterator[str]:
    """Each result is then in the variable of its name. What no result needs is left out."""
    needed, kept = set(results), {}
    for instruction, name in reversed(program.names.items()):
        if name in needed:
            needed.update(instruction.arguments)
            kept[name] = instruction
    kept = dict(reversed(kept.items()))

    last_read = {each: name for name, step in kept.items() for each in step.arguments}
    memory: dict[str, str] = {}
    for name, step in kept.items():
        memory[name] = memory[step.arguments[0]] if step.is_view else name
    memory_read = {memory[each]: name for name, step in kept.items() for each in step.arguments}
    for name in results:
        last_read[name] = memory_read[memory[name]] = ""

    layer = None
    for name, step in kept.items():
        if step.layer != layer:
            yield from ("", f"# {(layer := step.layer)}")
        expression = step.template.format(*step.arguments)
        if _may_overwrite(name, step, kept, memory, memory_read):
            first, _, second = expression.partition(f" {step.sign} ")
            line = f"{name} = {first}; {name} {step.sign}= {second}"
        else:
            line = f"{name} = {expression}"
        dead = [each for each in dict.fromkeys(step.arguments) if last_read[each] == name]
        yield f"{line}; del {', '.join(dead)}" if dead else line


def _may_overwrite(
    name: str,
    step: Instruction,
    steps: dict[str, Instruction],
    memory: dict[str, str],
    memory_read: dict[str, str],
) -> bool:
    """Whether its first argument was computed here, and nothing reads that memory later."""
    if not step.sign:
        return False
    first, *others = step.arguments
    is_own = memory[first] == first and bool(steps[first].arguments)
    return is_own and memory_read[first] == name and all(memory[each] != first for each in others)
