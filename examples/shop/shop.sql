-- Sample data. Each statement does nothing once its table exists, so a deleted order stays deleted.
BEGIN IMMEDIATE;

CREATE TABLE IF NOT EXISTS products AS
WITH sample (id, name, name_zh, category, price, stock) AS (VALUES
    (1, 'Pro 16 laptop',       'Pro 16 笔记本电脑', 'computers',   18999, 12),
    (2, 'Wireless earphones',  '无线降噪耳机',      'audio',        1899, 40),
    (3, 'Max 6 smartphone',    'Max 6 智能手机',    'phones',       7999, 25),
    (4, 'Air 11 tablet',       'Air 11 平板',       'computers',    4799,  0),
    (5, 'Mechanical keyboard', '机械键盘',          'accessories',   599, 63),
    (6, 'Bluetooth speaker',   '蓝牙音箱',          'audio',         749, 18))
SELECT * FROM sample;

CREATE TABLE IF NOT EXISTS orders AS
WITH sample (id, email, product_id, quantity) AS (VALUES
    (17, 'customer17@example.com', 1, 1),
    (18, 'customer18@example.com', 2, 2),
    (19, 'customer19@example.com', 5, 1),
    (20, 'customer20@example.com', 3, 1))
SELECT * FROM sample;

COMMIT;
