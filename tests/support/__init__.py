"""What the tests share: the built product, compilers and Python environments."""
