"""Turns operator declarations into their C, C++ and Python interfaces and their reference."""
