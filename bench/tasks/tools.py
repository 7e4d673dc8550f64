"""The tools that every contestant gets. Their data is made up, and never changes."""

WEATHER = {
    ("beijing", "北京"): (3, "sunny", 28),
    ("shanghai", "上海"): (11, "cloudy", 66),
    ("wuhan", "武汉"): (8, "rainy", 84),
    ("guangzhou", "广州"): (21, "sunny", 57),
    ("oslo", "奥斯陆"): (-6, "snowy", 79),
    ("lima", "利马"): (24, "foggy", 88),
    ("cairo", "开罗"): (19, "windy", 41),
    ("london", "伦敦"): (7, "rainy", 91),
    ("sydney", "悉尼"): (29, "sunny", 52),
    ("toronto", "多伦多"): (-2, "cloudy", 73),
}
PRODUCTS = {
    ("laptop", "笔记本电脑"): (18999, 14),
    ("earphones", "耳机"): (1899, 230),
    ("monitor", "显示器"): (2450, 37),
    ("keyboard", "键盘"): (349, 112),
    ("mouse", "鼠标"): (129, 0),
    ("tablet", "平板电脑"): (4299, 58),
    ("printer", "打印机"): (1380, 9),
    ("webcam", "摄像头"): (265, 76),
}
ORDERS = {
    1017: ("monitor", 3, "shipped", "Wuhan"),
    1023: ("keyboard", 12, "pending", "Oslo"),
    1031: ("tablet", 2, "delivered", "Lima"),
    1046: ("webcam", 7, "cancelled", "Cairo"),
    1052: ("printer", 4, "shipped", "Sydney"),
}
YUAN_PER_UNIT = {"CNY": 1.0, "USD": 7.25, "EUR": 8.0, "GBP": 9.5, "JPY": 0.05}


def get_weather(city: str) -> dict[str, object]:
    """Current weather in a city, as a dict with temperature (Celsius), condition and humidity (percent).

    Args:
        city: name of the city
    """
    for names, (temperature, condition, humidity) in WEATHER.items():
        if city.strip().lower() in names:
            return {"temperature": temperature, "condition": condition, "humidity": humidity}
    raise ValueError(f"unknown city: {city}")


def get_product(name: str) -> dict[str, int]:
    """Looks a product up, as a dict with price (CNY) and stock.

    Args:
        name: name of the product
    """
    for names, (price, stock) in PRODUCTS.items():
        if name.strip().lower() in (*names, names[0] + "s", names[0].removesuffix("s")):
            return {"price": price, "stock": stock}
    raise ValueError(f"unknown product: {name}")


def get_order(order_id: int) -> dict[str, object]:
    """Looks an order up, as a dict with product, quantity, status and city.

    Args:
        order_id: number of the order
    """
    if int(order_id) not in ORDERS:
        raise ValueError(f"unknown order: {order_id}")
    return dict(zip(("product", "quantity", "status", "city"), ORDERS[int(order_id)]))


def convert_currency(amount: float, source: str, target: str) -> float:
    """Converts money between CNY, USD, EUR, GBP and JPY.

    Args:
        amount: how much
        source: code of its currency
        target: code of the currency wanted
    """
    for code in (source, target):
        if code.upper() not in YUAN_PER_UNIT:
            raise ValueError(f"unknown currency: {code}")
    return round(amount * YUAN_PER_UNIT[source.upper()] / YUAN_PER_UNIT[target.upper()], 2)
