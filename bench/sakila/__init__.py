"""Natural questions on the public Sakila database, asked by concept of unedited drafts."""
