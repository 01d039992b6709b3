"""A small rental business in two databases, with every kind of gap: no copies, no rental, no category, no customer."""

FILMS = """
CREATE TABLE language (id INT PRIMARY KEY, name VARCHAR(9));
CREATE TABLE film (id INT PRIMARY KEY, title VARCHAR(9), length INT, language_id INT, original_id INT);
CREATE TABLE category (id INT PRIMARY KEY, name VARCHAR(9));
CREATE TABLE film_category (film_id INT, category_id INT, PRIMARY KEY (film_id, category_id),
  FOREIGN KEY (film_id) REFERENCES film (id), FOREIGN KEY (category_id) REFERENCES category (id));
INSERT INTO language VALUES (1, 'Danish'), (2, 'Hindi'), (3, 'Zulu');
INSERT INTO film VALUES (1, 'Dune', 90, 1, 2), (2, 'Fjord', 100, 1, NULL), (3, 'Unseen', 120, 2, 2),
  (4, 'Odd', 50, 1, 1);
INSERT INTO category VALUES (1, 'Drama'), (2, 'Drama'), (3, 'Travel'), (4, 'Empty');
INSERT INTO film_category VALUES (1, 1), (1, 2), (1, 3), (2, 3), (3, 1)
"""
RENTALS = """
CREATE TABLE country (id INT PRIMARY KEY, name VARCHAR(9));
CREATE TABLE city (id INT PRIMARY KEY, name VARCHAR(9), country_id INT REFERENCES country);
CREATE TABLE store (id INT PRIMARY KEY, city_id INT REFERENCES city, manager_id INT);
CREATE TABLE staff (id INT PRIMARY KEY, name VARCHAR(9), store_id INT REFERENCES store, city_id INT REFERENCES city);
CREATE TABLE customer (id INT PRIMARY KEY, name VARCHAR(9), store_id INT REFERENCES store, city_id INT REFERENCES city);
CREATE TABLE copies (id INT PRIMARY KEY, film_id INT, store_id INT REFERENCES store);
CREATE TABLE rental (id INT PRIMARY KEY, copy_id INT REFERENCES copies, customer_id INT REFERENCES customer,
  staff_id INT REFERENCES staff);
CREATE TABLE payment (id INT UNIQUE, rental_id INT REFERENCES rental, customer_id INT REFERENCES customer,
  staff_id INT REFERENCES staff, amount INT);
INSERT INTO country VALUES (1, 'India'), (2, 'Peru'), (3, 'Mali');
INSERT INTO city VALUES (1, 'Pune', 1), (2, 'Lima', 2), (3, 'Gao', 3);
INSERT INTO store VALUES (1, 2, 2), (2, 3, 1);
INSERT INTO staff VALUES (1, 'Sol', 1, 2), (2, 'Tea', 2, 2);
INSERT INTO customer VALUES (1, 'Ann', 1, 1), (2, 'Bo', 1, 2), (3, 'Idle', 2, 1);
INSERT INTO copies VALUES (1, 1, 1), (2, 1, 2), (3, 2, 2), (4, 4, 1), (5, 2, 2);
INSERT INTO rental VALUES (1, 1, 1, 1), (2, 2, 1, 2), (3, 3, 2, 1), (4, 4, 2, 1);
INSERT INTO payment VALUES (1, 1, 1, 1, 1), (2, 2, 1, 2, 2), (3, 2, 1, 2, 4), (4, 3, 2, 2, 8), (5, NULL, 2, 1, 16),
  (6, 4, NULL, 1, 32)
"""
FILM_TERMS = """
scope = "Firm"
tables.language.columns = { id = "Language.Id", name = "Language.Name" }
tables.category.columns = { id = "Category.Id", name = "Category.Name" }
[tables.film]
description = "What can be rented"
[tables.film.columns]
id = "Film.Id"
title = "Film.Title"
length = { name = "Film.Length", description = "In minutes" }
language_id = "Film.Language.Id"
original_id = { name = "Film.Original.Id", refers = "Language" }
"""
RENTAL_TERMS = """
scope = "Firm"
tables.country.columns = { id = "Country.Id", name = "Country.Name" }
tables.city.columns = { id = "City.Id", name = "City.Name" }
tables.store.columns = { id = "Store.Id", manager_id = { name = "Store.Manager.Id", refers = "Staff" } }
tables.staff.columns = { id = "Staff.Id", name = "Staff.Name" }
tables.customer.columns = { id = "Customer.Id", name = "Customer.Name" }
tables.copies.columns = { id = "Copy.Id", film_id = "Copy.Film.Id" }
tables.rental.columns = { id = "Rental.Id" }
tables.payment = { key = ["id"], columns = { id = "Payment.Id", amount = "Payment.Amount" } }
"""


def rows(con, query, parameters=None):
    return sorted(con.execute(query, parameters).fetchall(), key=repr)


def fetched(con, query):
    """How many rows the sources send for a query."""
    (cursor := con.execute(query)).fetchall()
    return sum(step.rows for step in cursor.report.steps if step.source)
