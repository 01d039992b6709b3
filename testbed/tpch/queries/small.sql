SELECT p_name, l_quantity, c_name
FROM part, lineitem, customer, orders
WHERE p_partkey = l_partkey
  AND c_custkey = o_custkey
  AND o_orderkey = l_orderkey
  AND c_name = 'Customer#000000025'
