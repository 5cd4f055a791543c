"""`python -m fsl_core.cli`, which is how torchrun starts the command."""

from fsl_core.cli import main

main()
