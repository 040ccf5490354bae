# The conda route, also for Windows and Binder. From the repository root:
#   conda env create -f environment.yml
#   conda activate lintrans
#   python -m tools.book html
name: lintrans
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.13
  - cloudpickle
  - hatchling>=1.27
  - ipywidgets>=8
  - joblib>=1.5
  - jupyter-book>=1.0.4,<2
  - jupyterlab>=4
  - jupytext>=1.16
  - matplotlib-base>=3.8
  - numba>=0.60
  - pandas>=2.1
  - pip
  - psutil
  - pytorch-cpu>=2.4
  - scipy>=1.11
  - tqdm
  - xarray>=2024.7
  - pip:
      - latex2mathml>=3.77
      - python-pptx>=1
      - sphinx-mathjax-offline
      - -e .
