"""The same steps on a cluster, calling the same code in the executors."""
