"""The fast path: a compiled loss and gradient, and updates in NumPy.

None of it defines anything. `choice` decides when it computes what plain PyTorch would.
"""
