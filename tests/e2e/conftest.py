import os
import signal

# A shell starts background jobs with Ctrl-C ignored, and the programs under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_configure(config):
    config.addinivalue_line("markers", "sanitize: cheap, and also run against a sanitizer build")


def pytest_sessionfinish(session):
    """Shows a suite with skipped tests as skipped in ctest, or as failed if skips are forbidden."""
    skipped = session.config.pluginmanager.get_plugin("terminalreporter").stats.get("skipped")
    if skipped and session.exitstatus == 0:
        session.exitstatus = 1 if os.environ.get("UNFUSE_NO_SKIPS") else 77
