"""The pool of forecasting methods, its backtest and its intervals."""
