CREATE TABLE users (id INT PRIMARY KEY, public_id CHAR(36) NOT NULL, email VARCHAR(255) NOT NULL, full_name VARCHAR(120) NOT NULL,
  phone VARCHAR(20), city_id INT NOT NULL, is_active TINYINT NOT NULL, date_joined DATETIME(6) NOT NULL, preferences JSON NOT NULL,
  UNIQUE KEY (public_id), UNIQUE KEY (email), KEY (city_id), KEY (date_joined));
CREATE TABLE deliveries (id BIGINT PRIMARY KEY, reference VARCHAR(16) NOT NULL, user_id INT NOT NULL, restaurant_id INT NOT NULL,
  courier_id INT, state ENUM('placed', 'on_the_way', 'delivered', 'cancelled') NOT NULL, channel VARCHAR(10) NOT NULL,
  subtotal DECIMAL(10, 2) NOT NULL, tip DECIMAL(8, 2) NOT NULL, promo_code VARCHAR(20), distance_km DOUBLE NOT NULL,
  created_at DATETIME NOT NULL, delivered_at DATETIME,
  UNIQUE KEY (reference), KEY (user_id), KEY (restaurant_id), KEY (courier_id), KEY (created_at));
CREATE TABLE delivery_lines (id BIGINT PRIMARY KEY, delivery_id BIGINT NOT NULL, dish_id INT NOT NULL, quantity SMALLINT NOT NULL,
  price DECIMAL(8, 2) NOT NULL, KEY (delivery_id), KEY (dish_id));
CREATE TABLE reviews (id INT PRIMARY KEY, delivery_id BIGINT NOT NULL, stars TINYINT NOT NULL, comment TEXT, written_at DATETIME NOT NULL,
  KEY (delivery_id), KEY (written_at));
CREATE TABLE app_sessions (id BIGINT PRIMARY KEY, user_id INT NOT NULL, started_at DATETIME NOT NULL, landing_url VARCHAR(200) NOT NULL,
  client JSON NOT NULL, KEY (user_id), KEY (started_at));
