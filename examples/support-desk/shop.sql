create table customers (
    id integer primary key,
    name text not null,
    email text not null unique collate nocase
);
create table orders (
    id text primary key,
    customer_id integer not null references customers,
    item text not null,
    cents integer not null,
    status text not null check (status in ('shipped', 'delivered')),
    refunded_cents integer not null
);
insert into customers values (1, 'Sample Customer One', 'one@example.com'), (2, 'Sample Customer Two', 'two@example.com');
insert into orders values
    ('A-101', 1, 'Kettle', 3900, 'delivered', 0),
    ('A-102', 1, 'Teapot', 2400, 'shipped', 0),
    ('A-103', 2, 'Toaster', 5500, 'delivered', 0);
