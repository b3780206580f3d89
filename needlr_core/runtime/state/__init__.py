"""A run as data: what is kept between turns, and how it is stored."""
