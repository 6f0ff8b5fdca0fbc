#!/usr/bin/env python3
"""Write a whisper.cpp model with seeded random weights, and a second of noise for it to hear.

usage: make_whisper.py MODEL WAV
"""
import math
import random
import struct
import sys
import wave

VOCABULARY, WIDTH, AUDIO_CONTEXT, TEXT_CONTEXT, MELS, FREQUENCIES = 51864, 64, 1500, 32, 80, 201
rng = random.Random(1)


def tensor(name: str, *shape: int, half: bool = False, mean: float = 0.0) -> bytes:
    count = math.prod(shape)
    # A long tensor repeats its values, with a period that no row length shares.
    values = [mean + rng.gauss(0, 0.1) for _ in range(min(count, 60013))]
    data = struct.pack(f"<{len(values)}{'e' if half else 'f'}", *values) * (count // 60013 + 1)
    head = struct.pack(f"<3i{len(shape)}i", len(shape), len(name), half, *shape)
    return head + name.encode() + data[:count * (2 if half else 4)]


def norm(name: str) -> bytes:
    return tensor(f"{name}.weight", WIDTH, mean=1) + tensor(f"{name}.bias", WIDTH)


def linear(name: str, inputs: int = WIDTH, outputs: int = WIDTH) -> bytes:
    bias = b"" if name.endswith("key") else tensor(f"{name}.bias", outputs)
    return tensor(f"{name}.weight", inputs, outputs, half=True) + bias


def block(name: str, *attentions: str) -> bytes:
    parts = [norm(f"{name}.mlp_ln"), linear(f"{name}.mlp.0", WIDTH, 4 * WIDTH),
             linear(f"{name}.mlp.2", 4 * WIDTH, WIDTH)]
    for attention in attentions:
        parts.append(norm(f"{name}.{attention}_ln"))
        parts += [linear(f"{name}.{attention}.{p}") for p in ("query", "key", "value", "out")]
    return b"".join(parts)


def model() -> bytes:
    words = [f" w{i}".encode() for i in range(50256)] + [b" "]
    return b"".join([
        struct.pack("<12i", 0x67676D6C, VOCABULARY, AUDIO_CONTEXT, WIDTH, 1, 1, TEXT_CONTEXT, WIDTH,
                    1, 1, MELS, 1),
        struct.pack("<2i", MELS, FREQUENCIES),
        *(struct.pack("<f", rng.random() / 100) for _ in range(MELS * FREQUENCIES)),
        struct.pack("<i", len(words)), *(struct.pack("<i", len(word)) + word for word in words),
        tensor("encoder.positional_embedding", WIDTH, AUDIO_CONTEXT),
        tensor("encoder.conv1.weight", 3, MELS, WIDTH, half=True),
        tensor("encoder.conv1.bias", 1, WIDTH),
        tensor("encoder.conv2.weight", 3, WIDTH, WIDTH, half=True),
        tensor("encoder.conv2.bias", 1, WIDTH),
        norm("encoder.ln_post"), block("encoder.blocks.0", "attn"),
        tensor("decoder.positional_embedding", WIDTH, TEXT_CONTEXT),
        tensor("decoder.token_embedding.weight", WIDTH, VOCABULARY, half=True),
        norm("decoder.ln"), block("decoder.blocks.0", "attn", "cross_attn")])


if __name__ == "__main__":
    with open(sys.argv[1], "wb") as out:
        out.write(model())
    with wave.open(sys.argv[2], "wb") as sound:
        sound.setparams((1, 2, 16000, 0, "NONE", ""))
        sound.writeframes(rng.randbytes(2 * 20000))
