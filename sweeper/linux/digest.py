"""A digest of some integers that is the same in every Python.

Journals store it, so it must never change. It equals `hash()` of their tuple in a 64-bit CPython 3.11, which is what
version 1 journals hold: one xxHash round for each number.
"""

_PRIME_1, _PRIME_2, _PRIME_5 = 11400714785074694791, 14029467366897019727, 2870177450012600261
_MODULUS = 2**61 - 1
_WORD = 2**64 - 1


def digest_of(*numbers: int) -> int:
    """Returns a signed 64-bit number."""
    state = _PRIME_5
    for number in numbers:
        lane = number % _MODULUS if number >= 0 else -(-number % _MODULUS)
        state = (state + (-2 if lane == -1 else lane) * _PRIME_2) & _WORD
        state = (state << 31 | state >> 33) * _PRIME_1 & _WORD
    state = (state + (len(numbers) ^ _PRIME_5 ^ 3527539)) & _WORD
    return state - (state >> 63 << 64)
