"""SchedInspector (Zhang, Dai and Xie): a network that accepts or rejects the head job."""
