"""The standalone application's entry point. It is also its own worker process."""

from qtquant.cli import main
from qtquant.process.child import serve_if_asked

serve_if_asked()
main()
