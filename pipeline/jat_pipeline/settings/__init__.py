"""Settings: what they are (`schema`), what the user chose (`choices`), and what fills the rest (`presets`)."""
