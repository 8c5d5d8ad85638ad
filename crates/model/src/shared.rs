//! Parts of the Model that many others hold, such as certificates and policies.
//!
//! A field with `#[serde(with = "crate::shared")]` is written out in place, unless a [`Store`] is in
//! use. It is then written as the id that the store gives it, and whatever is read with one id is one
//! allocation. serde has no way to hand a field such a context, so the thread holds it.

use std::any::{Any, type_name};
use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use serde::de::{DeserializeOwned, Error as _};
use serde::ser::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::Str;

pub type Part = Arc<dyn Any + Send + Sync>;

/// Its methods are entered again for the parts within a part.
pub trait Store {
    fn id_of(
        &self,
        part: &Part,
        kind: &str,
        encode: &dyn Fn() -> serde_json::Result<String>,
    ) -> serde_json::Result<Str>;

    fn find(
        &self,
        id: &str,
        decode: &dyn Fn(&str) -> serde_json::Result<Part>,
    ) -> serde_json::Result<Part>;
}

thread_local! {
    static STORE: RefCell<Option<Rc<dyn Store>>> = const { RefCell::new(None) };
}

pub fn using<T>(store: Rc<dyn Store>, work: impl FnOnce() -> T) -> T {
    struct Restore(Option<Rc<dyn Store>>);
    impl Drop for Restore {
        fn drop(&mut self) {
            STORE.set(self.0.take());
        }
    }
    let _restore = Restore(STORE.replace(Some(store)));
    work()
}

/// One part, an optional one, or a list of them.
pub trait Field: Sized {
    type Ids: Serialize + DeserializeOwned;

    fn to_ids(&self, store: &dyn Store) -> serde_json::Result<Self::Ids>;

    fn from_ids(ids: Self::Ids, store: &dyn Store) -> serde_json::Result<Self>;
}

pub fn serialize<F: Field + Serialize, S: Serializer>(
    field: &F,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    match STORE.with_borrow(Clone::clone) {
        Some(store) => field
            .to_ids(&*store)
            .map_err(S::Error::custom)?
            .serialize(serializer),
        None => field.serialize(serializer),
    }
}

pub fn deserialize<'de, F: Field + Deserialize<'de>, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<F, D::Error> {
    match STORE.with_borrow(Clone::clone) {
        Some(store) => {
            F::from_ids(F::Ids::deserialize(deserializer)?, &*store).map_err(D::Error::custom)
        }
        None => F::deserialize(deserializer),
    }
}

impl<T: Serialize + DeserializeOwned + Send + Sync + 'static> Field for Arc<T> {
    type Ids = Str;

    fn to_ids(&self, store: &dyn Store) -> serde_json::Result<Str> {
        let kind = type_name::<T>();
        store.id_of(&(self.clone() as Part), kind, &|| {
            serde_json::to_string(&**self)
        })
    }

    fn from_ids(id: Str, store: &dyn Store) -> serde_json::Result<Self> {
        let part = store.find(&id, &|text| Ok(Arc::new(serde_json::from_str::<T>(text)?)))?;
        part.downcast()
            .map_err(|_| serde::de::Error::custom("a part is of another kind"))
    }
}

impl<F: Field> Field for Option<F> {
    type Ids = Option<F::Ids>;

    fn to_ids(&self, store: &dyn Store) -> serde_json::Result<Self::Ids> {
        self.as_ref().map(|it| it.to_ids(store)).transpose()
    }

    fn from_ids(ids: Self::Ids, store: &dyn Store) -> serde_json::Result<Self> {
        ids.map(|it| F::from_ids(it, store)).transpose()
    }
}

impl<F: Field> Field for Vec<F> {
    type Ids = Vec<F::Ids>;

    fn to_ids(&self, store: &dyn Store) -> serde_json::Result<Self::Ids> {
        self.iter().map(|it| it.to_ids(store)).collect()
    }

    fn from_ids(ids: Self::Ids, store: &dyn Store) -> serde_json::Result<Self> {
        ids.into_iter().map(|it| F::from_ids(it, store)).collect()
    }
}
