"""Run by test_kernels.py in processes of their own, because Triton chooses to interpret or compile on import."""

import sys

import torch
from scenes import EFFECTS, TIMES, assert_same_fragments, assert_tiers_agree, textures, value_and_gradients


def interpret():
    from difffx.render.kernels.cuda import runner

    assert_same_fragments(runner, 0, "back")
    for name in ("burn", "dissolve", "web", "burn on a mesh", "fire", "shield"):
        assert_tiers_agree(name, "triton")
    assert_tiers_agree("web", "triton", mipmaps=True, straight_through=True)


def compile_for_sm90():
    """Turn each launch into a compilation for an H100, which needs no GPU."""
    import triton
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource

    types = {torch.float32: "*fp32", torch.float64: "*fp64", torch.int32: "*i32", torch.int64: "*i64"}
    compiled = []

    def launch(kernel, *args, grid, warmup, num_warps=4, enable_fp_fusion=True, **keywords):
        arguments = dict(zip(kernel.arg_names, args)) | keywords
        constants = {name: value for name, value in arguments.items() if name.isupper()}
        signature = {
            name: "constexpr" if name in constants else types.get(getattr(arguments[name], "dtype", None), "i32")
            for name in kernel.arg_names
        }
        options = {"num_warps": num_warps, "enable_fp_fusion": enable_fp_fusion}
        source = ASTSource(kernel, signature, constants)
        compiled.append(triton.compile(source, GPUTarget("cuda", 90, 32), options))

    triton.runtime.JITFunction.run = launch
    target = torch.zeros(3, 4, 8, 8)
    for name in ("burn", "dissolve", "web", "fire", "shield"):
        effect = EFFECTS[name](*textures()).free("main", "noise")
        value_and_gradients(effect, lambda e: e(TIMES, size=(8, 8), backend="triton"))
        value_and_gradients(effect, lambda e: e.mse(TIMES, target, backend="triton"))
    assert {kernel.name for kernel in compiled} == {"kernel", "cover", "sort_layers"}
    assert all(kernel.asm["cubin"] for kernel in compiled)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
