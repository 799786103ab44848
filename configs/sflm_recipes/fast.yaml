description: "train, experiment: minutes on a 2-core CPU (the defaults)"
