"""The backtest: baselines and ranking metrics."""
