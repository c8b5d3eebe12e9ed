# No logger. The run still writes logs/metrics.csv.
{}
