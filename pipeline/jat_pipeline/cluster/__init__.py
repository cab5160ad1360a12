"""Where the stages' work runs: in this process, or on Ray. Ray is imported only when it is used."""
