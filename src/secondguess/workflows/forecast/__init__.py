"""Forecasting a dated series, with a backtest against simple forecasts."""
