"""The parts that a model is composed of. `interfaces.py` says what each must give."""
