"""The release's number. The build reads it from here, because looking up an installed package's is slow."""

VERSION = "0.2.0"
