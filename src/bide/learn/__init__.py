"""Networks, learners and model files. Nothing here knows of scheduling."""
