"""The board catalog, the top level with its serial link, the host's driver, and the toolchains."""
