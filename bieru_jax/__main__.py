from bieru_jax.cli import main

main()
