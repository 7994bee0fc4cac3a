import sqlalchemy as sa

import ladle
from ladle.bounded import sql


def test_pages_by_a_float_and_an_id_use_the_index(mariadb_server):
    url = mariadb_server.url(mariadb_server.new_database())
    rows = [{"ratio": number // 3 * 1e-13, "id": number} for number in range(2000)]
    ladle.load(rows, url, table="t", mode="upsert", key="ratio,id")
    engine = sa.create_engine(url.replace("mysql:", "mysql+pymysql:"), pool_size=1)
    pages = sql.keyset_pages(engine, sa.select(sql.reflect(engine, "t")), ["ratio", "id"], size=50)
    assert [row.id for page in pages for row in page.rows] == list(range(2000))
    with engine.connect() as connection:
        assert int(connection.exec_driver_sql("show status like 'Handler_read_next'").one()[1]) < 10_000
    engine.dispose()
