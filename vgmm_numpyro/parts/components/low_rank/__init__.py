"""Components whose covariance is a few factors plus a diagonal: a mixture of factor analysers."""
