"""Times diffusers' models with random weights, and prints seconds as JSON. models.py runs it in a faulty environment.

It waits for a line on its input once it has imported everything, so that many can get ready side by side.
"""

import json
import os
import sys
import time

import torch
from diffusers import AutoencoderKL, FluxTransformer2DModel, UNet2DConditionModel

SDXL = {
    "sample_size": 128,
    "block_out_channels": (320, 640, 1280),
    "down_block_types": ("DownBlock2D", "CrossAttnDownBlock2D", "CrossAttnDownBlock2D"),
    "up_block_types": ("CrossAttnUpBlock2D", "CrossAttnUpBlock2D", "UpBlock2D"),
    "transformer_layers_per_block": (1, 2, 10),
    "attention_head_dim": (5, 10, 20),
    "cross_attention_dim": 2048,
    "use_linear_projection": True,
    "addition_embed_type": "text_time",
    "addition_time_embed_dim": 256,
    "projection_class_embeddings_input_dim": 2816,
}
VAE = {
    "block_out_channels": (128, 256, 512, 512),
    "down_block_types": ("DownEncoderBlock2D",) * 4,
    "up_block_types": ("UpDecoderBlock2D",) * 4,
    "layers_per_block": 2,
}


def outline(kind, dtype, **config):
    with torch.device("meta"):
        return torch.nn.Module.to(kind(**config), dtype).eval()


def filled(model, device):
    for parameter in model.to_empty(device=device).parameters():
        parameter.normal_(0, (parameter.numel() / len(parameter)) ** -0.5)
    return lambda *shape: torch.randn(shape, device=device, dtype=model.dtype)


def unet_step(model, random):
    extra = {"text_embeds": random(2, 1280), "time_ids": random(2, 6)}
    latent, step, prompt = random(2, 4, 128, 128), random(2), random(2, 77, 2048)
    return lambda: model(latent, step, prompt, added_cond_kwargs=extra)


def vae_decode(model, random):
    latent = random(1, 4, 128, 128)
    return lambda: model.decode(latent)


def flux_step(model, random):
    inputs = random(1, 4096, 64), random(1, 512, 4096), random(1, 768), random(1), random(4096, 3), random(512, 3)
    return lambda: model(*inputs)


def models():
    """By the block that stands for each. All make a picture of 1024 by 1024 pixels."""
    return {
        "block-unet": (outline(UNet2DConditionModel, torch.float16, **SDXL), unet_step),
        "block-vae": (outline(AutoencoderKL, torch.float16, **VAE), vae_decode),
        "block-dit": (outline(FluxTransformer2DModel, torch.bfloat16), flux_step),
    }


def seconds(run):
    """The best time: SDXL waits on the CPU, whose noise only ever adds."""

    def once():
        torch.cuda.synchronize()
        started = time.perf_counter()
        run()
        torch.cuda.synchronize()
        return time.perf_counter() - started

    once()
    times = [once()]
    while len(times) < 2 or sum(times) < 0.6:
        times.append(once())
    return min(times)


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    ready = models()
    print(flush=True)
    sys.stdin.readline()
    times = {name: seconds(step(model, filled(model, "cuda"))) for name, (model, step) in ready.items()}
    print(json.dumps(times), flush=True)
    os._exit(0)  # freeing thousands of tensors one by one takes seconds
