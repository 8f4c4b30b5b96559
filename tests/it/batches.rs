//! Compares vectorized evaluation, keys, edge scans and parallel aggregates with the single-threaded interpreter.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use surmise::{Database, Value};

/// Each column is mostly of one type, and has a few values that vectors cannot hold.
const CREATE_EDGE_CASE_VALUES: &str = "UNWIND range(0, 199) AS n CREATE ({
    n: n,
    i: CASE n % 23 WHEN 5 THEN null WHEN 9 THEN 2.0 WHEN 11 THEN 9007199254740993 ELSE n % 7 - 2 END,
    f: CASE n % 19 WHEN 3 THEN 0.0 / 0 WHEN 4 THEN -0.0 WHEN 8 THEN 1 WHEN 12 THEN 9007199254740992.0 ELSE n % 5 / 2.0 END,
    s: CASE n % 17 WHEN 2 THEN null WHEN 6 THEN '' WHEN 7 THEN 'é' ELSE ['a', 'ab', 'b', 'ba'][n % 4] END,
    t: CASE n % 13 WHEN 1 THEN null ELSE n % 3 = 0 END
})";

#[derive(Clone, Copy)]
enum ExpressionType {
    Number,
    Text,
    Boolean,
}

fn generate_expression(rng: &mut StdRng, expression_type: ExpressionType, depth: usize) -> String {
    let (leaves, templates): (&[&str], &[&str]) = match expression_type {
        ExpressionType::Number => (
            &["x.i", "x.f", "x.n", "2", "0.5"],
            &[
                "(N + N)",
                "(N - N)",
                "(N * N)",
                "(N / N)",
                "(N % N)",
                "(N ^ N)",
                "size(S)",
                "abs(N)",
                "sqrt(N)",
                "round(N)",
                "round(N , 1)",
                "toFloat(N)",
                "(- N)",
                "coalesce(N , 1)",
                "CASE N WHEN 1 THEN N ELSE N END",
                "COUNT { (x)-->(y) WHERE y.i > x.f }",
                "COUNT { (x)--() }",
                "CASE WHEN B THEN N ELSE N END",
            ],
        ),
        ExpressionType::Text => (
            &["x.s", "x.s", "'a'"],
            &[
                "(S + S)",
                "left(S , 1)",
                "toUpper(S)",
                "toLower(S)",
                "substring(S , 1, 1)",
                "CASE WHEN B THEN S WHEN B THEN S ELSE S END",
            ],
        ),
        ExpressionType::Boolean => (
            &["x.t", "true"],
            &[
                "(N < N)",
                "(N >= N)",
                "(N = N)",
                "(N <> N)",
                "(S <= S)",
                "(S = S)",
                "(B > B)",
                "(S CONTAINS S)",
                "(S STARTS WITH S)",
                "(S =~ '.*b.*')",
                "(NOT B)",
                "(N IS NULL)",
                "(N IN [1, 2])",
                "(N IN [1, null])",
                "(S IN ['a', 'é'])",
                "(B AND B)",
                "(B OR B)",
                "(B XOR B)",
            ],
        ),
    };
    if depth == 0 || rng.random_ratio(1, 4) {
        return (*leaves.choose(rng).unwrap()).to_owned();
    }
    let template = templates.choose(rng).unwrap();
    let substitute = |token: &str| {
        let expression_type = match token.trim_end_matches([' ', '(', ')']) {
            "N" => ExpressionType::Number,
            "S" => ExpressionType::Text,
            "B" => ExpressionType::Boolean,
            _ => return token.to_owned(),
        };
        generate_expression(rng, expression_type, depth - 1) + &token[1..]
    };
    template.split_inclusive([' ', '(', ')']).map(substitute).collect()
}

/// Returns the rows as sorted text with floats rounded, or the error category.
fn query_sorted_rows(database: &Database, query: &str) -> Result<Vec<String>, Option<&'static str>> {
    let format_value =
        |value: &Value| if let Value::Float(float) = value { format!("{float:.9e}") } else { value.to_string() };
    let rows = database
        .query(query)
        .map_err(|error| error.code().filter(|code| code.starts_with("Arithmetic")).map(|_| "arithmetic"))?;
    let mut rows: Vec<_> =
        rows.iter().map(|row| row.iter().map(format_value).collect::<Vec<_>>().join(" | ")).collect();
    rows.sort();
    Ok(rows)
}

#[test]
fn vectorized_evaluation_matches_interpreter() {
    let (database, mut rng, mut success_count) = (Database::in_memory(), StdRng::seed_from_u64(1), 0);
    database.query(CREATE_EDGE_CASE_VALUES).unwrap();
    database.query("MATCH (x), (y) WHERE x.n * y.n % 47 = 1 CREATE (x)-[:T]->(y)").unwrap();
    for expression_type in
        [ExpressionType::Number, ExpressionType::Text, ExpressionType::Boolean].into_iter().cycle().take(600)
    {
        let value = generate_expression(&mut rng, expression_type, 3);
        let mut queries = vec!["RETURN x.n AS n, #", "RETURN min(#), max(#), count(#)", "RETURN [#, x.t], count(*)"];
        queries.extend(match expression_type {
            ExpressionType::Number => Some("RETURN x.n % 2, avg(# % 100)"),
            ExpressionType::Text => None,
            ExpressionType::Boolean => Some("WHERE # RETURN x.n"),
        });
        for query in queries {
            // `head` is not vectorized.
            let [optimized, reference] = [value.clone(), format!("head([{value}])")]
                .map(|value| query_sorted_rows(&database, &format!("MATCH (x) {}", query.replace('#', &value))));
            assert_eq!(optimized, reference, "{query} with {value}");
            assert_ne!(optimized, Err(None), "{query} with {value}");
            success_count += usize::from(optimized.is_ok());
        }
    }
    assert!(success_count > 1500, "{success_count}");
}

#[test]
fn columnar_result_matches_row_result() {
    let (database, mut rng) = (Database::in_memory(), StdRng::seed_from_u64(2));
    (0..25).for_each(|_| drop(database.query(CREATE_EDGE_CASE_VALUES).unwrap()));
    let (mut columnar_connection, mut success_count) = (database.connect(), 0);
    columnar_connection.set_packing(true);
    for expression_type in
        [ExpressionType::Number, ExpressionType::Text, ExpressionType::Boolean].into_iter().cycle().take(60)
    {
        let query = format!(
            "MATCH (x) WITH x, {} AS v RETURN v, v AS w, x.s, x.i, x.f, x",
            generate_expression(&mut rng, expression_type, 2)
        );
        let [by_column, by_row] = [columnar_connection.query(&query), database.query(&query)]
            .map(|rows| rows.map(|rows| rows.iter().map(|row| format!("{row:?}")).collect::<Vec<_>>()).ok());
        assert!(by_column == by_row, "{query}");
        success_count += usize::from(by_row.is_some());
    }
    assert!(success_count > 40, "{success_count}");
    let random_rows = columnar_connection.query("MATCH (x) WITH rand() AS a RETURN a, a AS b").unwrap();
    assert!(random_rows.iter().all(|row| row[0] == row[1]));
}

#[test]
fn top_k_matches_prefix_of_full_sort() {
    let database = Database::in_memory();
    (0..25).for_each(|_| drop(database.query(CREATE_EDGE_CASE_VALUES).unwrap()));
    for key in ["x.i", "x.f", "x.s", "x.n * id(x) % 997", "x.f + id(x) % 89", "x.s + toString(id(x) % 89)"] {
        for (direction, limit) in [("ASC", 3), ("DESC", 3), ("ASC", 700), ("DESC", 700)] {
            let sorted = format!("MATCH (x) RETURN id(x) ORDER BY {key} {direction}, id(x) DESC");
            let [first, all] =
                [format!("{sorted} LIMIT {limit}"), sorted.clone()].map(|query| database.query(&query).unwrap());
            assert!(first.iter().eq(all.iter().take(limit)), "{sorted} LIMIT {limit}");
        }
    }
}

#[test]
fn distinct_uses_same_equality_as_sorting() {
    let values =
        "[null, 0, 0.0, -0.0, 1, 1.0, -1, 256, 0.5, 0.0 / 0, -(0.0 / 0), 9223372036854775807, 9223372036854775807.0,
        '', 'a', 'ab', true, false, [], [[]], [null], [1], [1.0], ['a', 'b'], ['ab'], [[1], 2], [[1, 2]],
        {}, {a: 1, b: 2}, {b: 2.0, a: 1}, {a: {b: 1}}, {a: {}, b: 1}]";
    let query = format!("UNWIND range(1, 3) AS _ UNWIND {values} AS x WITH DISTINCT x RETURN count(*)");
    // Of the 32 values, six are duplicates: two zeros, a one, a NaN, a list and a map.
    assert_eq!(query_sorted_rows(&Database::in_memory(), &query).unwrap(), ["26"]);
}

#[test]
fn edge_scans_and_parallel_aggregates_match_serial_plan() {
    let database = Database::in_memory();
    for statement in [
        "UNWIND range(0, 2999) AS n CREATE (:A {id: n, k: n % 7, s: 'p' + toString(n % 50)})",
        "MATCH (x) WHERE x.id % 10 = 3 REMOVE x:A",
        "UNWIND range(0, 59999) AS n MATCH (a {id: n * n % 2999}), (b {id: n * 7 % 3000})
         CREATE (a)-[:R {w: CASE WHEN n % 11 > 0 THEN n % 1000 / 8.0 END, y: n % 30}]->(b)
         FOREACH (_ IN CASE WHEN n % 5 = 0 THEN [1] ELSE [] END | CREATE (b)-[:S {y: 1}]->(a))",
        "MATCH ()-[f]->() WHERE id(f) % 13 = 0 DELETE f",
    ] {
        database.query(statement).unwrap();
    }
    for pattern in ["(a:A)-[f:R]->(b:A)", "(a)<-[f]-(b)"] {
        for items in [
            "count(f.w), sum(f.y), avg(f.w), min(f.y), max(a.s), stDev(f.w), sum(f.w * b.k)",
            "f.y, a.s, count(*), sum(f.w), stDevP(f.y), min(DISTINCT b.s)",
            "b.k, count(DISTINCT f.w), count(DISTINCT a), count(DISTINCT [f.y, a.s + b.s, a.k])",
        ] {
            let optimized = format!("MATCH {pattern} RETURN {items}");
            let plan = query_sorted_rows(&database, &format!("EXPLAIN {optimized}")).unwrap().concat();
            assert!(plan.contains("ScanEdges") && plan.contains("in parallel"), "{plan}");
            let reference = format!("MATCH (a) WITH a MATCH {pattern} WITH * LIMIT 1000000 RETURN {items}");
            assert_eq!(
                query_sorted_rows(&database, &optimized).unwrap(),
                query_sorted_rows(&database, &reference).unwrap(),
                "{optimized}"
            );
        }
    }
}

#[test]
fn value_join_matches_nested_loops() {
    let database = Database::in_memory();
    database.query(CREATE_EDGE_CASE_VALUES).unwrap();
    for (left, right) in [("i", "f"), ("f", "f"), ("s", "s"), ("f", "i")] {
        let [optimized, reference] =
            [format!("y.{left} = x.{right}"), format!("coalesce(y.{left} = x.{right})")].map(|predicate| {
                query_sorted_rows(&database, &format!("MATCH (x) WITH x MATCH (y) WHERE {predicate} RETURN x.n, y.n"))
            });
        assert_eq!(optimized.unwrap(), reference.unwrap());
    }
}

#[test]
fn thread_local_groups_are_merged_under_memory_limit() {
    let database = surmise::Options::default().memory(32_000_000).in_memory();
    for part in 0..4 {
        database.query(&format!("UNWIND range(1, 25000) AS n CREATE ({{k: n, part: {part}}})")).unwrap();
    }
    let query = "MATCH (x) WITH x.k AS k, count(DISTINCT x.part) AS parts, sum(x.part) AS total RETURN count(k), sum(parts), sum(total)";
    assert_eq!(query_sorted_rows(&database, query).unwrap(), ["25000 | 100000 | 150000"]);
}
