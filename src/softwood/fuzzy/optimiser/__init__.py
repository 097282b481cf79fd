"""The objective of a fuzzy tree of given structure, and the steps that lower it."""
