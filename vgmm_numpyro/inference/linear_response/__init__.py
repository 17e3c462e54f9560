"""The linear-response correction (Giordano, Broderick and Jordan, 2015).

Mean-field VB holds the assignments fixed, and so ignores how uncertain their summary s is. Given
the parameters, s has covariance G. A change in s moves the logits' coefficients by V, which moves s
again. Summing those echoes gives s the covariance (I - G V)^-1 G. Drawing s from that, and then the
parameters from q given s, has the linear-response covariance, and cannot leave their supports.

`response.py` multiplies by V, `doubt.py` by G, and `echoes.py` sums the echoes.
"""
