"""Why a rig works or does not. The node's /diagnostics and `check` both speak through this."""
