"""The query languages beside SQL, each from its grammar to SQL. No I/O."""
