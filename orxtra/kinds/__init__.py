"""One module for each kind of task, check and safeguard."""
