CREATE TABLE cities (id integer PRIMARY KEY, name text NOT NULL, country char(2) NOT NULL);
CREATE TABLE restaurants (id integer PRIMARY KEY, slug text NOT NULL UNIQUE, name text NOT NULL, city_id integer NOT NULL,
  cuisines text[] NOT NULL, commission numeric(4, 3) NOT NULL, contract jsonb NOT NULL);
CREATE TABLE dishes (id integer PRIMARY KEY, restaurant_id integer NOT NULL, name text NOT NULL, is_vegan boolean NOT NULL);
CREATE TABLE couriers (id integer PRIMARY KEY, name text NOT NULL, vehicle text NOT NULL, hired_on date NOT NULL);
CREATE TABLE promotions (code text PRIMARY KEY, campaign text NOT NULL, percent_off integer NOT NULL);
CREATE TABLE memberships (id uuid PRIMARY KEY, user_public_id uuid NOT NULL, billing_email text NOT NULL, tier text NOT NULL,
  monthly_fee numeric NOT NULL, started_at timestamptz NOT NULL, cancelled_at timestamptz);
CREATE TABLE refunds (id uuid PRIMARY KEY, delivery_reference text NOT NULL, amount numeric NOT NULL, reason text NOT NULL,
  issued_at timestamptz NOT NULL);
CREATE INDEX ON dishes (restaurant_id);
CREATE INDEX ON memberships (user_public_id);
CREATE INDEX ON refunds (delivery_reference);
CREATE INDEX ON refunds (issued_at);
