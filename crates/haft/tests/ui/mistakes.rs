/// Has no effect.
#[haft::tool]
async fn no_effect() {}

/// Has two.
#[haft::tool(read, write)]
async fn two_effects() {}

/// Has a misspelt option.
#[haft::tool(read, timout = 5)]
async fn unknown_option() {}

#[haft::tool(read)]
async fn no_description() {}

/// Borrows.
#[haft::tool(read)]
async fn borrows(city: &str) {}

/// Is generic.
#[haft::tool(read)]
async fn generic<T>(value: T) {}

/// Destructures.
#[haft::tool(read)]
async fn pattern((a, b): (u8, u8)) {}

struct Shop;

impl Shop {
    /// Is a method.
    #[haft::tool(read)]
    async fn method(&self) {}
}

async fn unmarked() {}

fn main() {
    let _ = haft::Toolbox::builder().tool(unmarked);
}
