"""Criteria with no discount: the total reward, and the average reward."""
