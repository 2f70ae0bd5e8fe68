# Fetches Helm into $LAB/helm, for tests that look at releases or install a chart as a user would.
rm -rf "$LAB/helm"
micromamba create -y -q -p "$LAB/helm" -c conda-forge kubernetes-helm=4.2.0
