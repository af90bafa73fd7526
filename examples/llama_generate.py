"""Continues a text with llama.cpp, on whichever GPU or processor flavorman finds.

python examples/llama_generate.py MODEL.gguf "The capital of France is" [TOKENS]
"""

import os
import sys

import flavorman


def generate(llama, model, prompt, count):
    """Takes tokens, and returns the likeliest that follow."""
    ffi, lib = llama.ffi, llama.lib
    settings = lib.llama_context_default_params()
    settings.n_ctx = len(prompt) + count
    context, sampler = lib.llama_init_from_model(model, settings), lib.llama_sampler_init_greedy()
    generated, unread = [], ffi.new("llama_token[]", prompt)
    for _ in range(count):
        if lib.llama_decode(context, lib.llama_batch_get_one(unread, len(unread))):
            sys.exit("llama.cpp could not decode.")
        generated.append(lib.llama_sampler_sample(sampler, context, -1))
        unread = ffi.new("llama_token[]", generated[-1:])
    lib.llama_sampler_free(sampler)
    lib.llama_free(context)
    return generated


def open_model(llama, path):
    llama.lib.llama_backend_init()
    settings = llama.lib.llama_model_default_params()
    settings.n_gpu_layers = 999 if llama.devices else 0
    return llama.lib.llama_model_load_from_file(os.fsencode(path), settings) or sys.exit(f"Cannot open {path}.")


def main(path, text, count="16"):
    llama = flavorman.load("llama")
    ffi, lib, model = llama.ffi, llama.lib, open_model(llama, path)
    vocabulary, prompt = lib.llama_model_get_vocab(model), text.encode()
    tokens = ffi.new("llama_token[]", len(prompt) + 2)
    length = lib.llama_tokenize(vocabulary, prompt, len(prompt), tokens, len(tokens), True, False)
    generated = generate(llama, model, list(tokens[0:length]), int(count))
    room = ffi.new("char[]", 256 * len(generated))
    length = lib.llama_detokenize(vocabulary, generated, len(generated), room, len(room), False, False)
    print(f"{llama}: {text}{ffi.unpack(room, length).decode(errors='replace')}")


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) > 2 else sys.exit(__doc__)
