-- How cells become numbers and times. Each macro gives NULL for a cell that it cannot read.
-- A lambda over a list of one only names a value, which a macro would compute again wherever it is used.

SET GLOBAL TimeZone = 'UTC';
SET GLOBAL arrow_large_buffer_size = true;
SET enable_progress_bar = false;

-- Numbers

-- Without its currency or per cent sign, and with an accountant's (12.50) or 12.50- as -12.50.
CREATE MACRO bare_number(cell) AS
    translate(cell, '−－．，０１２３４５６７８９', '--.,0123456789')
    .regexp_replace('[\pZ\s]+', ' ', 'g')
    .regexp_replace(
        ' ?(?:[A-Z]{0,2}\p{Sc}|%|zł|Kč|\b(?:[kK]r|Rs|Fr|Rp|Ft|lei)\b\.?|' ||
        '\b(?:USD|EUR|GBP|CHF|JPY|CNY|INR|BRL|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|HUF|RON|RUB|TRY|ZAR|MXN|KRW|IDR|VND)\b) ?',
        ''
    )
    .trim()
    .regexp_replace('^\((.*\d.*)\)$|^([\d., ]+)-$', '-\1\2');

-- Thousands may be parted by commas (in India by twos), spaces or apostrophes.
CREATE MACRO with_point(bare) AS
    list_transform([bare], lambda digits: CASE WHEN regexp_full_match(
        digits, '[-+]?(([1-9]\d{0,2}((,\d\d)*(,\d{3})+|([ ''’]\d{3})+)|\d+)(\.\d*)?|\.\d+)([eE][-+]?\d+)?'
    ) THEN try_cast(translate(digits, ', ''’', '') AS DOUBLE) END)[1];

CREATE MACRO with_comma(bare) AS with_point(translate(bare, '.,', ',.'));

CREATE MACRO as_boolean(cell) AS
    CASE
        WHEN regexp_full_match(trim(cell), '(?i)1(\.0+)?|true|t|yes|y') THEN 1::DOUBLE
        WHEN regexp_full_match(trim(cell), '(?i)0(\.0+)?|false|f|no|n') THEN 0
    END;

-- Times, as seconds since 1970. A time without a zone counts as UTC.

-- Seconds, milliseconds, microseconds and nanoseconds do not overlap between 1973 and 2128, so each cell shows its unit.
CREATE MACRO unix_time(number) AS
    CASE
        WHEN number BETWEEN 1e8 AND 5e9 THEN number
        WHEN number BETWEEN 1e11 AND 5e12 THEN number / 1e3
        WHEN number BETWEEN 1e14 AND 5e15 THEN number / 1e6
        WHEN number BETWEEN 1e17 AND 5e18 THEN number / 1e9
    END;

-- 20240201, with any hour, minute and second after it. Before 1950, ten digits are more likely a Unix time.
CREATE MACRO compact_time(number) AS
    CASE WHEN regexp_full_match(try_cast(number AS BIGINT)::VARCHAR, '(1[89]|2[01])\d{6}|(19[5-9]|2[01]\d)\d{5}(\d\d){1,3}')
    THEN epoch(try_strptime(rpad(try_cast(number AS BIGINT)::VARCHAR, 14, '0'), '%Y%m%d%H%M%S')) END;

-- A spreadsheet counts days, and 25569 is the first of 1970.
CREATE MACRO spreadsheet_time(number) AS CASE WHEN number BETWEEN 25570 AND 100000 THEN (number - 25569) * 86400 END;

-- The commonest spelling, which is read many times faster than the others.
CREATE MACRO iso_time(cell) AS
    CASE WHEN regexp_full_match(cell, '\d{4}-\d\d-\d\d([T ]\d\d:\d\d:\d\d(\.\d+)?Z?)?')
    THEN epoch(try_cast(cell AS TIMESTAMP)) END;

-- Any other spelling is a day, after any weekday; then any clock and zone; and in C's and Twitter's, the year last.
CREATE MACRO time_parts(cell) AS
    regexp_extract(
        trim(regexp_replace(cell, '[\pZ\s]+', ' ', 'g')),
        '(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?([^:]{5,}?)' ||
        '(?:(?:T|,? at |,? |:)([01]?\d|2[0-4])[:.]([0-5]\d)(?:[:.]([0-6]\d(?:[.,]\d+)?))? ?([ap]m\b)? ?' ||
        '(?:(?:UTC|GMT)?([-+])(\d\d?):?(\d\d)?(?: ?[[(a-z][^\d]*)?|\[?([a-z][a-z_/]*)\]?)?( \d{4})?)?$',
        ['day', 'hour', 'minute', 'second', 'half', 'sign', 'zone_hours', 'zone_minutes', 'zone', 'year']
    );

-- With hyphens between its three parts, and a month's name cut to three letters: 3rd October, 2024 is 3-Oct-2024.
CREATE MACRO plain_day(parts) AS
    (parts.day || parts.year)
    .regexp_replace('(?i)(\d)(st|nd|rd|th)\b', '\1')
    .regexp_replace('(?i)(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*', '-\1-')
    .regexp_replace('[-/., 年月日]+', '-', 'g')
    .trim('-');

CREATE MACRO in_century(stamp, first_year) AS
    stamp + to_years((100 * ceil((first_year - year(stamp)) / 100))::INTEGER);

CREATE MACRO part_or_zero(part) AS coalesce(try_cast(replace(part, ',', '.') AS DOUBLE), 0);

CREATE MACRO clock_seconds(parts) AS
    3600 * CASE lower(parts.half)
        WHEN '' THEN part_or_zero(parts.hour)
        WHEN 'am' THEN part_or_zero(parts.hour) % 12
        ELSE part_or_zero(parts.hour) % 12 + 12
    END + 60 * part_or_zero(parts.minute) + part_or_zero(parts.second);

-- The zones' database knows their names, but not the abbreviations that follow the seasons.
CREATE MACRO zone_seconds(parts, local) AS
    CASE
        WHEN parts.zone = '' THEN
            if(parts.sign = '-', -60, 60) * (60 * part_or_zero(parts.zone_hours) + part_or_zero(parts.zone_minutes))
        ELSE coalesce(
            3600 * MAP {
                'Z': 0, 'UTC': 0, 'GMT': 0, 'BST': 1, 'CET': 1, 'CEST': 2, 'EET': 2, 'EEST': 3, 'EST': -5, 'EDT': -4,
                'CST': -6, 'CDT': -5, 'MST': -7, 'MDT': -6, 'PST': -8, 'PDT': -7
            }[upper(parts.zone)],
            local - epoch(try_cast(make_timestamp((local * 1e6)::BIGINT)::VARCHAR || ' ' || parts.zone AS TIMESTAMPTZ))
        )
    END;

-- `long` and `short` list the formats of a day whose year has four digits, and two.
CREATE MACRO written_time(cell, long, short, first_year) AS
    list_transform([time_parts(cell)], lambda parts:
        [plain_day(parts)]
        .list_transform(lambda day:
            clock_seconds(parts) + epoch(
                CASE WHEN regexp_matches(day, '\d{4}') THEN try_strptime(day, long)
                WHEN regexp_matches(day, '-\d\d$') THEN in_century(try_strptime(day, short), first_year) END
            )
        )
        .list_transform(lambda local: local - zone_seconds(parts, local))[1]
    )[1];
