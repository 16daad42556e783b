"""The JAX backend."""

from mlbuild.api import Backend, hookimpl

MLBUILD_API = 1

_ALWAYS = {
    "JAX_DEFAULT_MATMUL_PRECISION": "highest",  # a GPU would round to TensorFloat-32
    "JAX_DISABLE_JIT": "0",
    "JAX_ENABLE_X64": "0",
    "XLA_FLAGS": "--xla_gpu_deterministic_ops=true",
}
_PORTABLE_FLAGS = (
    "--xla_cpu_max_isa=AVX2",
    "--xla_cpu_enable_platform_dependent_math=false",  # rsqrt differs between Intel and AMD
    "--xla_cpu_experimental_ynn_fusion_type=",  # YNNPACK picks its kernels by the processor
)
_PORTABLE = {
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "XLA_FLAGS": " ".join([_ALWAYS["XLA_FLAGS"], *_PORTABLE_FLAGS]),
}


@hookimpl
def mlbuild_extensions() -> list[Backend]:
    backend = Backend(
        name="jax",
        render="mlbuild_jax.rendering:render_model",
        libraries=("jax", "jaxlib"),
        environment={"native": _ALWAYS, "portable": _ALWAYS | _PORTABLE},
    )
    return [backend]
