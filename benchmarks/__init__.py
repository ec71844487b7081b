"""Speed, memory and accuracy beside other libraries. Run each as `python -m benchmarks.NAME`."""
