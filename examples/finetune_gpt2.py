"""Fine-tunes the last two blocks of distilgpt2 on a text file. It needs `transformers`.

    python finetune_gpt2.py notes.txt runs/gpt2              # again, to resume
    python finetune_gpt2.py notes.txt runs/gpt2 --join       # lends this host's cores to that run

Kill any of its processes: the model is the same, bit for bit.
"""

import argparse
from pathlib import Path
from typing import Any

import torch
import wolfepack.torch
from transformers import AutoModelForCausalLM, AutoTokenizer

NAME, CONTEXT = "distilbert/distilgpt2", 64


def next_token_loss(model: Any, tokens: Any) -> Any:
    return model(input_ids=tokens, labels=tokens, use_cache=False).loss


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("text", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--join", action="store_true")
    arguments = parser.parse_args()

    tokenizer = AutoTokenizer.from_pretrained(NAME)
    tokens = torch.tensor(tokenizer(arguments.text.read_text(), verbose=False).input_ids)
    rows = tokens[: len(tokens) // CONTEXT * CONTEXT].view(-1, CONTEXT)
    held_out = min(max(len(rows) // 10, 1), 32)

    model = AutoModelForCausalLM.from_pretrained(NAME).requires_grad_(False)
    model.transformer.h[-2:].requires_grad_(True)

    result = wolfepack.torch.fit(
        model,
        rows[:-held_out],
        next_token_loss,
        optimizer=lambda model: torch.optim.AdamW(model.transformer.h[-2:].parameters(), 2e-4),
        batch_size=2,
        replicas=4,
        max_steps=arguments.steps,
        clip_norm=1,
        validation=rows[-held_out:],
        validate_every=10,
        patience=3,
        out=arguments.out,
        resume=True,
        join=arguments.out if arguments.join else None,
        progress=True,
    )
    if result:
        print(f"validation loss {result.validation['loss']:.3f}, hash {result.parameters_hash}")
        prompt = tokenizer(tokenizer.decode(rows[-1, :8]), return_tensors="pt")
        written = model.generate(**prompt, max_new_tokens=30, pad_token_id=tokenizer.eos_token_id)
        print(tokenizer.decode(written[0]))


if __name__ == "__main__":
    main()
