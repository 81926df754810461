from unigpu.testing._cupy_path import hand_over

hand_over(__name__)
