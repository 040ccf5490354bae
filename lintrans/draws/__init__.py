"""The fast path under the prompts: compiled random numbers, and Gram matrices built from them."""
