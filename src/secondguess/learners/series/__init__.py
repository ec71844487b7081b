"""Forecasting methods. Each continues all the series of a panel, from any origins."""
